"""Starts a call and prints its id. Run it again with that id to collect the result."""

import sys

import toolpool

with toolpool.connect() as pool:
    if len(sys.argv) == 1:
        print(pool.run().start("demo", "slow", {"seconds": 2}).id)
    else:
        print(pool.attach(sys.argv[1]).wait(on_progress=print).text)
