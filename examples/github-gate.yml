# Races each pull request on your own GPU machine, and fails it unless a loss against main is ruled out.
# Save it as .github/workflows/gate.yml beside your benchmarks.toml. The runner needs `deadheat` on its PATH.
#
# The baseline is the run folder of the last push to main. It lives on the runner's own disk, in
# ~/deadheat-baselines/OWNER/REPOSITORY, because only runs from one machine are worth comparing. If you have
# several runners, give one a label of its own and add it to runs-on.
# To make the first baseline, run this workflow by hand on main.
name: gate

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    # A pull request runs its own plan on your machine, so those from forks are left out.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
      - name: Find the baseline
        run: echo "BASELINE=$HOME/deadheat-baselines/$GITHUB_REPOSITORY" >> "$GITHUB_ENV"

      - name: Race main, and keep it as the baseline
        if: github.ref == 'refs/heads/main'
        run: |
          deadheat run --out "$RUNNER_TEMP/run"
          mkdir -p "$(dirname "$BASELINE")"
          rm -rf "$BASELINE"
          cp -r "$RUNNER_TEMP/run" "$BASELINE"

      - name: Race the change
        if: github.ref != 'refs/heads/main'
        run: |
          if [ ! -f "$BASELINE/run.json" ]; then
            echo "::error::There is no baseline yet. Run this workflow by hand on main."
            exit 1
          fi
          # 1 (an engine failed) and 4 (no verdict) still leave a run, which the gate will judge.
          deadheat run --out "$RUNNER_TEMP/run" || case $? in 1 | 4) ;; *) exit 1 ;; esac
      - name: Compare it with the baseline
        if: github.ref != 'refs/heads/main'
        # 3 is a regression, and 4 means that it cannot tell. Both fail the job.
        run: deadheat compare "$BASELINE" "$RUNNER_TEMP/run" --tolerance 10% >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/run/report.html
