find_package(Boost 1.81 REQUIRED COMPONENTS url)
target_link_libraries(holdfast_base PRIVATE Boost::json Boost::url)
holdfast_module(gateway USES core/api core/io tls LINKS PkgConfig::nghttp2 Boost::json ZLIB::ZLIB)
holdfast_embed(holdfast_gateway gateway/ui/assets)
