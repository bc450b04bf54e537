#if SECRETS
    secrets:
#put SECRETS
#end
