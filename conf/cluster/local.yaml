# A private Ray on this machine, with every core or GPU that it is allowed.
name: local
