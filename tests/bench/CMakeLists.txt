# Benchmarks. They are built only when named: ninja -C build crowd
add_executable(crowd EXCLUDE_FROM_ALL crowd.cc)
target_link_libraries(crowd PRIVATE holdfast_proxy)
