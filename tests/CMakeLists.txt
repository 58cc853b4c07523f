find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

# One program for each room: tests/unit/raft becomes raft_test. Unoptimised, as they compile in
# half the time and spend theirs in the rooms.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(room ${folders})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${room}/*.cc)
  if(sources)
    add_executable(${room}_test ${sources})
    target_compile_options(${room}_test PRIVATE -O0)
    target_link_libraries(${room}_test PRIVATE holdfast_${room} GTest::gmock GTest::gtest_main ${RAPIDCHECK})
    add_test(NAME ${room} COMMAND ${room}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endforeach()

target_link_libraries(client_test PRIVATE holdfast_gateway)  # To have a server to call.

# Folders with programs of their own.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
