#!/usr/bin/env python
from proofherd.cli import main

if __name__ == "__main__":
    main()
