"""Measurements of Holdfast beside etcd. `./dev bench --help` lists them."""
