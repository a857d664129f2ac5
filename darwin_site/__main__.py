from darwin_site.cli import main

main()
