find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

# tests/unit mirrors the source tree, with one program for each module: tests/unit/core/raft becomes
# raft_test. Unoptimised, as they compile in half the time and spend theirs in the modules.
file(GLOB_RECURSE unclaimed CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} unit/*.cc)
get_property(modules GLOBAL PROPERTY HOLDFAST_MODULES)
foreach(module ${modules})
  set(sources ${unclaimed})
  list(FILTER sources INCLUDE REGEX "^unit/${module}/")
  list(FILTER unclaimed EXCLUDE REGEX "^unit/${module}/")
  if(sources)
    holdfast_target_of(${module} library)
    string(REPLACE holdfast_ "" name ${library})
    add_executable(${name}_test ${sources})
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE ${library} GTest::gmock GTest::gtest_main ${RAPIDCHECK})
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endforeach()
if(unclaimed)
  message(FATAL_ERROR "These tests are in the folder of no module: ${unclaimed}")
endif()

target_link_libraries(client_test PRIVATE holdfast_gateway)  # To have a server to call.

# Only for the linter. Its test compiles it, and so also runs with a build that has no tests.
add_library(made_up_names MODULE EXCLUDE_FROM_ALL integration/clients/made_up_names.cc)

add_library(shifted_clock MODULE integration/enrolment/shifted_clock.cc)

# Folders with programs of their own.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
