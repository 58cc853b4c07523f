# One program holds every target. Outside a sanitized build its sources are there for the linters.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(fuzz_targets PRIVATE -O0)
target_link_libraries(fuzz_targets PUBLIC holdfast_cli holdfast_sim)

if(HOLDFAST_SANITIZE STREQUAL "address")
  add_executable(fuzz EXCLUDE_FROM_ALL ../unit/core/server/server_fixture.cc)
  target_compile_options(fuzz PRIVATE -O0)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
