# Each compiler and library has warnings of its own, and they must not stop a user's build. So they
# are errors by default only with the versions that CI builds with, which are known to give none.
string(JOIN " " versions ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_CXX_COMPILER_ID}
       ${CMAKE_CXX_COMPILER_VERSION} Boost ${Boost_VERSION} Protobuf ${Protobuf_VERSION})
set(as_in_ci OFF)
if(versions MATCHES "^x86_64 (GNU 12.2.0|Clang 16.0.6) Boost 1.81.0 Protobuf 3.21.12$" AND
   NOT CMAKE_CXX_FLAGS)
  set(as_in_ci ON)
endif()
option(HOLDFAST_WERROR "Treat warnings as errors" ${as_in_ci})

set(HOLDFAST_WARNINGS -Wall -Wextra)
if(HOLDFAST_WERROR)
  list(APPEND HOLDFAST_WARNINGS -Werror)
endif()
