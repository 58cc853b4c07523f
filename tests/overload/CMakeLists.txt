add_executable(overload_test overload_test.cc)
target_compile_options(overload_test PRIVATE -O0)
target_link_libraries(overload_test PRIVATE holdfast_sim_proxy GTest::gtest_main)
add_test(NAME overload COMMAND overload_test --gtest_brief=1)

# Loaded into real members by tests/overload/flood.py.
if(NOT HOLDFAST_SANITIZE)
  add_library(slow_disk MODULE slow_disk.cc)
  set_target_properties(slow_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
