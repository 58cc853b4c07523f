holdfast_module(gateway USES core/api core/io tls LINKS PkgConfig::nghttp2 Boost::json ZLIB::ZLIB)
holdfast_embed(holdfast_gateway gateway/ui/assets)
