# Compiles the files of each folder as one. They share their headers, and so most of their work.
function(holdfast_compile_folders_whole target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(FILTER sources EXCLUDE REGEX "\\.pb\\.cc$")  # Their names clash.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Runs once all the targets exist.
function(holdfast_compile_all_folders_whole)
  holdfast_targets(${PROJECT_SOURCE_DIR} targets)
  foreach(target ${targets})
    holdfast_compile_folders_whole(${target})
  endforeach()
endfunction()
cmake_language(DEFER CALL holdfast_compile_all_folders_whole)
