#if PATHS
    paths:
#put PATHS
#end
