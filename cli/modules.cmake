holdfast_module(conf USES core/base LINKS yaml-cpp)
holdfast_module(cli USES core/runtime gateway proxy conf LINKS absl::time)
