"""What the tests of moving from etcd share."""
