# -DHOLDFAST_SANITIZE=address   AddressSanitizer and UBSan, with the coverage that libFuzzer needs
# -DHOLDFAST_SANITIZE=thread    ThreadSanitizer
#
# Each wants a build folder of its own, and Clang 16 or later as the compiler. The first finding ends
# the program. Debian's libraries are not instrumented, so only what their headers inline is checked.
set(HOLDFAST_SANITIZE "" CACHE STRING "Build with sanitizers: address or thread")
if(NOT HOLDFAST_SANITIZE)
  return()
elseif(HOLDFAST_SANITIZE STREQUAL "address")
  # vptr and function need type information from libraries that were built without it.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
elseif(HOLDFAST_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "HOLDFAST_SANITIZE is address or thread, not '${HOLDFAST_SANITIZE}'")
endif()

# The sanitizers bring their own allocator, and must see the libraries' calls of it.
set(HOLDFAST_MIMALLOC OFF CACHE BOOL "" FORCE)
set(HOLDFAST_STATIC_PROTOBUF OFF CACHE BOOL "" FORCE)

if(MOLD)
  add_link_options(LINKER:--no-fork)  # Or a large program is still "busy" when the build ends.
endif()

# NDEBUG stays, as Abseil and Protobuf were built with it and their headers must agree.
# Warnings are the ordinary build's business.
list(JOIN sanitizers " " flags)
set(CMAKE_CXX_FLAGS_RELEASE
    "-O1 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS -w -fno-omit-frame-pointer ${flags}")

# Runs once all the targets exist.
function(holdfast_tune_sanitized_targets)
  get_property(modules GLOBAL PROPERTY HOLDFAST_MODULES)
  foreach(module ${modules})
    holdfast_target_of(${module} target)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "INTERFACE_LIBRARY")
      continue()
    endif()
    # The simulator spends little time in these, so they take the flag that compiles soonest.
    if(HOLDFAST_SANITIZE STREQUAL "thread" OR
       module MATCHES "^(cli|gateway|proxy|tls|core/(client|runtime|feed|watch|auth|io))")
      target_compile_options(${target} PRIVATE -O0)
    endif()
    if(HOLDFAST_SANITIZE STREQUAL "address" AND NOT module MATCHES "^(cli|tls|core/(client|io))")
      target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
      # Tracing comparisons finds keywords and magic numbers, but would slow the simulator.
      if(module MATCHES "^(gateway|conf)")
        target_compile_options(${target} PRIVATE -fsanitize-coverage=trace-cmp)
      endif()
    endif()
  endforeach()
  holdfast_targets(${PROJECT_SOURCE_DIR} targets)
  add_custom_target(sanitized_tests)
  # Planted bugs would only cost time.
  list(FILTER targets INCLUDE REGEX "_test$|^simulate")
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
      add_dependencies(sanitized_tests ${target})
      list(APPEND programs $<TARGET_FILE:${target}>)
    endif()
  endforeach()
  file(GENERATE OUTPUT sanitized_tests.txt CONTENT "${programs}")
endfunction()
cmake_language(DEFER CALL holdfast_tune_sanitized_targets)
