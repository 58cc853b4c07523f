# The simulator: real members over a fake network and disk.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(FILTER sources EXCLUDE REGEX "^(model|proxy|real_disk)/")
set(tests ${sources})
list(FILTER tests INCLUDE REGEX "_test\\.cc$")
list(FILTER sources EXCLUDE REGEX "(_test|^main|^simulation|^free_lists)\\.cc$")
add_library(holdfast_sim STATIC ${sources})
target_link_libraries(holdfast_sim PUBLIC holdfast_member)

# The simulators' allocator. Sanitizers, for which this option is off, bring their own.
if(HOLDFAST_MIMALLOC)
  add_library(free_lists OBJECT free_lists.cc)
  set(allocator $<TARGET_OBJECTS:free_lists>)
endif()

# seed_tests(PROGRAM FIXED DRAWN)
#
# Adds two tests of a simulator whose main is RunSeeds. One runs seeds 1 to FIXED, in which each kind
# of operation and fault must take effect. The other runs DRAWN seeds from the commit's hash.
function(seed_tests program fixed drawn)
  add_test(NAME ${program} COMMAND ${program} 1 ${fixed} --coverage)
  add_test(NAME ${program}_commit_seeds
           COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_commit_seeds.sh $<TARGET_FILE:${program}>
                   ${drawn})
endfunction()

add_library(simulate_main OBJECT main.cc simulation.cc)
target_compile_options(simulate_main PRIVATE -O1)
target_link_libraries(simulate_main PUBLIC holdfast_sim ${allocator})
add_executable(simulate)
target_link_libraries(simulate PRIVATE simulate_main)
seed_tests(simulate 250 60)

add_executable(sim_test ${tests})
target_compile_options(sim_test PRIVATE -O0)
target_link_libraries(sim_test PRIVATE holdfast_sim GTest::gmock GTest::gtest_main)
add_test(NAME sim COMMAND sim_test --gtest_brief=1)

# planted_bug(NAME FILE RIGHT WRONG REPORT MAIN ARGUMENT...)
#
# Builds the program whose object library is MAIN with a copy of FILE in which RIGHT is replaced by
# WRONG. The test passes if that program then prints a violation that matches REPORT.
function(planted_bug name file right wrong report main)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  file(READ ${PROJECT_SOURCE_DIR}/${file} original)
  string(REPLACE "${right}" "${wrong}" changed "${original}")
  if(changed STREQUAL original)
    message(FATAL_ERROR "the planted bug ${name} no longer fits ${file}")
  endif()
  if(NOT HOLDFAST_SANITIZE)  # The linker can swap the copy only for an object of its own.
    set_source_files_properties(${PROJECT_SOURCE_DIR}/${file} DIRECTORY ${PROJECT_SOURCE_DIR}
                                PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "@changed@" @ONLY)
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE ${main})
  add_test(NAME ${name} COMMAND ${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "VIOLATION: [^\n]*(${report})")
endfunction()

file(GLOB more CONFIGURE_DEPENDS *.cmake)
foreach(file ${more})
  include(${file})
endforeach()
