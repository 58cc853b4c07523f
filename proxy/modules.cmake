holdfast_module(proxy USES core/feed core/client core/io)
