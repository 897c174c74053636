# Save as .github/workflows/upgrade.yml. A pull request gets the plan as a comment, and a merge runs the upgrade.
# It needs workers on your own Temporal, and a runner that has poolroll and can reach both that and the clusters.
name: upgrade
on:
  pull_request:
    paths: [fleet.yaml]
  push:
    branches: [main]
    paths: [fleet.yaml]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: [self-hosted]
    permissions: {contents: read, id-token: write, pull-requests: write}
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.PLAN_ROLE }}", aws-region: us-east-1}
      - name: Plan
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        # A plan with blockers ends with 3, and is worth a comment too.
        run: |
          status=0
          poolroll plan -f fleet.yaml -o markdown > plan.md || status=$?
          if [[ -s plan.md ]]; then gh pr comment "$PULL_REQUEST" --body-file plan.md; fi
          exit "$status"

  upgrade:
    if: github.event_name == 'push'
    runs-on: [self-hosted]
    # Keep Temporal's key in the secrets of environments that only main may use.
    environment: staging
    permissions: {contents: read, id-token: write}
    outputs:
      name: ${{ steps.upgrade.outputs.name }}
      approval: ${{ steps.upgrade.outputs.approval }}
    env:
      TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
      TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
      POOLROLL_BY: ${{ github.actor }}
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.PLAN_ROLE }}", aws-region: us-east-1}
      - name: Upgrade until a stage needs approval
        id: upgrade
        run: |
          status=0
          poolroll upgrade -f fleet.yaml --reason "commit $GITHUB_SHA" --no-wait -o json > run.jsonl || status=$?
          tail -n 1 run.jsonl | jq -r '"name=\(.name)", "approval=\(.awaitsApproval // false)"' | tee -a "$GITHUB_OUTPUT" > outputs
          # Any other wait for a person fails the job, so that somebody looks.
          if [[ $status == 4 ]] && grep -qx approval=true outputs; then status=0; fi
          exit "$status"

  approve:
    needs: upgrade
    if: needs.upgrade.outputs.approval == 'true'
    runs-on: [self-hosted]
    # Give this environment required reviewers, and have it prevent self-review.
    environment: production
    permissions: {actions: read}
    env:
      TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
      TEMPORAL_API_KEY: ${{ secrets.TEMPORAL_API_KEY }}
      NAME: ${{ needs.upgrade.outputs.name }}
    steps:
      - name: Approve in the reviewer's name, and follow the rest
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          reviewer=$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/approvals" \
            --jq 'map(select(.state == "approved"))[0].user.login // error("nobody has approved this run")')
          poolroll approve "$NAME" --by "$reviewer"
          # A later stage that needs approval ends this with 4. Give each such stage a job like this one.
          poolroll status "$NAME" --watch --no-wait
      - name: Report
        if: always()
        run: poolroll report "$NAME" -o markdown >> "$GITHUB_STEP_SUMMARY"
