"""Any command under spark-submit: `spark-submit [options] jobs/cocluster_job.py run LOGS --out DEST`."""

from cocluster_spark.cli import main

if __name__ == "__main__":
    main()
