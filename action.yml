name: reconcile
description: Review or apply data jobs that are kept in git.
inputs:
  command:
    description: "`plan` compares a pull request with its base, and needs no state. `apply` deploys."
    default: plan
  path:
    description: The folder that holds the files.
    default: .
  base:
    description: For plan, the commit to compare with. By default the one that the pull request is merged onto.
    default: ""
  comment:
    description: For plan, whether to keep a comment on the pull request up to date.
    default: "true"
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}
  state:
    description: For apply, the state's URL or file. Give it from a secret.
    default: ""
  environment:
    description: The Environment of the state.
    default: ""
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/reconcile"
        "$RUNNER_TEMP/reconcile/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Run
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        FOLDER: ${{ inputs.path }}
        BASE: ${{ inputs.base }}
        REQUEST_BASE: ${{ github.event.pull_request.base.sha }}
        REQUEST_BRANCH: ${{ github.event.pull_request.base.ref }}
        REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
        COMMENT: ${{ inputs.comment }}
        COMMENT_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        RECONCILE_STATE: ${{ inputs.state }}
        RECONCILE_ENVIRONMENT: ${{ inputs.environment }}
      run: |
        bin="$RUNNER_TEMP/reconcile/bin"
        case "$COMMAND" in
          apply)
            "$bin/reconcile" apply -o github -- "$FOLDER"
            ;;
          plan)
            if [ -z "$BASE" ] && [ -n "$PULL_REQUEST$REQUEST_BASE" ]; then
              # The event's base goes stale as others merge, so it is the last resort.
              # The commit itself names its parents, even where a shallow clone hides them.
              read -ra parents <<< "$(git cat-file commit HEAD | sed -n '1,/^$/s/^parent //p' | xargs)"
              if [ "${#parents[@]}" = 2 ] && [ "$(git rev-parse HEAD)" != "$REQUEST_HEAD" ]; then
                BASE="${parents[0]}" # HEAD is the trial merge, and this is HEAD^1.
              else
                BASE="$(git merge-base HEAD "origin/$REQUEST_BRANCH" 2>/dev/null || echo "$REQUEST_BASE")"
              fi
            fi
            : "${BASE:?outside a pull request, give the input base}"
            git cat-file -e "$BASE" 2>/dev/null || git fetch --quiet --depth=1 origin -- "$BASE"
            # A plan that fails is a comment too. The last command fails the step.
            "$bin/reconcile" plan --base "$BASE" -o markdown -- "$FOLDER" > "$RUNNER_TEMP/plan.md" || true
            cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
            if [ "$COMMENT" = true ] && [ -n "$PULL_REQUEST" ]; then
              "$bin/python" "$GITHUB_ACTION_PATH/.ci/post_comment.py" "$RUNNER_TEMP/plan.md"
            fi
            "$bin/reconcile" plan --base "$BASE" -o github -- "$FOLDER"
            ;;
          *)
            echo "::error::the input command is plan or apply"
            exit 2
            ;;
        esac
