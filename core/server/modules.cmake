holdfast_module(core/server DETERMINISTIC USES core/state/machine core/feed)
