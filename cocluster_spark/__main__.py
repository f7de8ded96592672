from cocluster_spark.cli import main

main()
