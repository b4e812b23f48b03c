from partsight.cli import main

main()
