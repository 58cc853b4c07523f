"""Random sequences of requests against Holdfast and a real etcd; see README.md."""
