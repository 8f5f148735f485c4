"""What is particular to a Windows node. All of it can be imported anywhere."""
