from metatrawl.cli import main

main()
