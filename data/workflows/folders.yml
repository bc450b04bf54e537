        env:
          KERNMILL_HOME: ${{ runner.temp }}/toolchains
          KERNMILL_CACHE: ${{ runner.temp }}/steps
