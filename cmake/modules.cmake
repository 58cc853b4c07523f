# The generated sources alone, which is all that the linters need built.
add_custom_target(holdfast_generated)

# The target of a module: holdfast_state_mvcc for core/state/mvcc.
function(holdfast_target_of folder out)
  string(REGEX REPLACE "^core/" "" name ${folder})
  string(REPLACE "/" "_" name ${name})
  set(${out} holdfast_${name} PARENT_SCOPE)
endfunction()

# One line for each module, for the linter: its folder, whether it is deterministic, and its uses.
file(WRITE ${PROJECT_BINARY_DIR}/modules.txt "")

# holdfast_module(FOLDER [DETERMINISTIC] [USES folder...] [LINKS library...])
#
# Makes one static library from the .cc and .proto files under FOLDER that no earlier module has.
# USES lists the earlier modules that it may include, so there can be no cycle. A DETERMINISTIC
# module has no clock, thread, socket or global randomness. `./dev lint` holds it to both.
function(holdfast_module folder)
  cmake_parse_arguments(ARG DETERMINISTIC "" "USES;LINKS" ${ARGN})
  holdfast_target_of(${folder} target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
       ${folder}/*.cc ${folder}/*.proto)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  get_property(earlier GLOBAL PROPERTY HOLDFAST_MODULES)
  foreach(other ${earlier})
    if(other MATCHES "^${folder}/")
      list(FILTER sources EXCLUDE REGEX "^${other}/")
    elseif(folder MATCHES "^${other}/")
      message(FATAL_ERROR "${folder} must come before ${other}, which has taken its files")
    endif()
  endforeach()
  set(protos ${sources})
  list(FILTER protos INCLUDE REGEX "\\.proto$")
  list(FILTER sources EXCLUDE REGEX "\\.proto$")
  foreach(used ${ARG_USES})
    if(NOT used IN_LIST earlier)
      message(FATAL_ERROR "${folder} uses ${used}, which is not an earlier module")
    endif()
    holdfast_target_of(${used} used)
    list(APPEND ARG_LINKS ${used})
  endforeach()
  set_property(GLOBAL APPEND PROPERTY HOLDFAST_MODULES ${folder})
  list(JOIN ARG_USES " " uses)
  file(APPEND ${PROJECT_BINARY_DIR}/modules.txt "${folder} ${ARG_DETERMINISTIC} ${uses}\n")
  if(NOT sources AND NOT protos)
    add_library(${target} INTERFACE)
    target_link_libraries(${target} INTERFACE ${ARG_LINKS})
    return()
  endif()
  foreach(proto ${protos})
    string(REGEX REPLACE "\\.proto$" ".pb" stem ${HOLDFAST_GENERATED}/${proto})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${HOLDFAST_GENERATED}
              ${PROJECT_SOURCE_DIR}/${proto}
      DEPENDS ${proto}
      VERBATIM)
    list(APPEND generated ${stem}.cc ${stem}.h)
  endforeach()
  add_library(${target} STATIC ${sources} ${generated})
  # GCC takes the files of a folder for headers, in which a type local to the file would be a fault.
  target_compile_options(${target} PRIVATE ${HOLDFAST_WARNINGS} -Wno-subobject-linkage)
  if(generated)
    set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)
    add_custom_target(${target}_generated DEPENDS ${generated})
    add_dependencies(${target} ${target}_generated)
    add_dependencies(holdfast_generated ${target}_generated)
  endif()
  target_link_libraries(${target} PUBLIC ${ARG_LINKS})
endfunction()
