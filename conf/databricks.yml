# A Databricks Asset Bundle of two serverless jobs. docs/databricks.md shows how to deploy it.
bundle:
  name: cocluster

variables:
  logs:
    description: The folder of access logs, such as /Volumes/main/web/logs
  out:
    description: The schema for the tables, such as main.cocluster
  report:
    description: The report's file, such as /Volumes/main/cocluster/reports/report.html
  max_rejected_share:
    description: Load nothing if a larger share of the new lines cannot be read
    default: "0.05"
  min_stability:
    description: Never assign with a run that is less stable
    default: "0.6"

sync:
  paths: [..]

artifacts:
  wheel:
    type: whl
    path: ..
    build: python3 -m pip wheel --no-deps --wheel-dir dist .

resources:
  jobs:
    weekly:
      name: cocluster-weekly
      schedule: {quartz_cron_expression: "0 0 3 ? * MON", timezone_id: UTC}
      environments: &environments
        - environment_key: cocluster
          spec:
            environment_version: "4"
            dependencies: [../dist/*.whl]
      tasks:
        - &ingest
          task_key: ingest
          environment_key: cocluster
          max_retries: 2
          min_retry_interval_millis: 360000 # longer than the lock of an ingest that was killed
          python_wheel_task:
            package_name: cocluster_spark
            entry_point: cocluster
            parameters:
              [ingest, "${var.logs}", --out, "${var.out}", --max-rejected-share, "${var.max_rejected_share}"]
        - task_key: fit
          depends_on: [{task_key: ingest}]
          environment_key: cocluster
          python_wheel_task:
            package_name: cocluster_spark
            entry_point: cocluster
            parameters: [fit, --out, "${var.out}", --min-stability, "${var.min_stability}"]
        - task_key: report
          depends_on: [{task_key: fit}]
          environment_key: cocluster
          python_wheel_task:
            package_name: cocluster_spark
            entry_point: cocluster
            parameters: [report, --out, "${var.out}", --html, "${var.report}"]
        - task_key: assign
          depends_on: [{task_key: fit}]
          run_if: ALL_DONE # after a failed refit, with the last good run
          environment_key: cocluster
          python_wheel_task: &assign
            package_name: cocluster_spark
            entry_point: cocluster
            parameters: [assign, --out, "${var.out}"]

    daily:
      name: cocluster-daily
      schedule: {quartz_cron_expression: "0 0 3 ? * SUN,TUE-SAT", timezone_id: UTC}
      environments: *environments
      tasks:
        - *ingest
        - task_key: assign
          depends_on: [{task_key: ingest}]
          environment_key: cocluster
          python_wheel_task: *assign
