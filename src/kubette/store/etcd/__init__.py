"""The store on etcd, which several servers share. It is slow to import."""
