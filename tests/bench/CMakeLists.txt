# Benchmarks. They are built only when named: ninja -C build crowd
add_executable(crowd EXCLUDE_FROM_ALL crowd.cc)
target_link_libraries(crowd PRIVATE holdfast_proxy)
add_executable(meter_cost EXCLUDE_FROM_ALL metering/meter_cost.cc)
target_link_libraries(meter_cost PRIVATE holdfast_usage holdfast_io ${MIMALLOC})
