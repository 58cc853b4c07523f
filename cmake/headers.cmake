# Precompiles the headers that most files include. Parsing them is a third of the build, or more.
set(HOLDFAST_COMMON_HEADERS <algorithm> <array> <chrono> <deque> <functional> <map> <memory>
    <optional> <set> <span> <string> <variant> <vector> <absl/container/btree_map.h>
    <absl/container/btree_set.h> <absl/container/flat_hash_map.h> <fmt/core.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/message.h>)
add_compile_options(-pthread)  # Some libraries bring it, and all must agree.
foreach(library protobuf::libprotobuf absl::btree fmt::fmt)  # Wherever they are installed.
  include_directories(SYSTEM $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()
add_compile_definitions($<TARGET_PROPERTY:protobuf::libprotobuf,INTERFACE_COMPILE_DEFINITIONS>
                        $<TARGET_PROPERTY:fmt::fmt,INTERFACE_COMPILE_DEFINITIONS>)

# Every target in FOLDER and below it.
function(holdfast_targets folder out)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    holdfast_targets(${child} below)
    list(APPEND targets ${below})
  endforeach()
  set(${out} ${targets} PARENT_SCOPE)
endfunction()

function(holdfast_precompile name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE ${HOLDFAST_COMMON_HEADERS} ${ARGN})
endfunction()

# Runs once all the targets exist, and have their optimisation.
function(holdfast_share_headers)
  holdfast_targets(${PROJECT_SOURCE_DIR} targets)
  holdfast_precompile(headers_optimised)
  holdfast_precompile(headers_unoptimised $<$<BOOL:${HOLDFAST_TESTS}>:<gtest/gtest.h$<ANGLE-R>>)
  target_compile_options(headers_unoptimised PRIVATE -O0)
  set(as_gtest GTEST_HAS_PTHREAD=1)  # Linking it defines this, and GCC wants all to agree.
  target_compile_definitions(headers_unoptimised PRIVATE ${as_gtest})
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} COMPILE_OPTIONS)
    if(type MATCHES "UTILITY|INTERFACE|SHARED|MODULE")
      continue()
    elseif("-O0" IN_LIST options)
      target_compile_definitions(${target} PRIVATE ${as_gtest})
      target_precompile_headers(${target} REUSE_FROM headers_unoptimised)
    else()
      target_precompile_headers(${target} REUSE_FROM headers_optimised)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL holdfast_share_headers)
