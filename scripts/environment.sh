# Python compiles each module when it is first used. Unless it may keep that, every start is slow.
unset PYTHONDONTWRITEBYTECODE

# set_up FOLDER COMMAND...: make a virtual environment and fill it, unless it is up to date.
set_up() {
    local venv=$1 python
    shift
    cmp -s "$root/pyproject.toml" "$venv/installed.toml" && return
    python=$(command -v python3.11 || command -v python3)
    echo "Installing into $venv. This takes a few minutes, once." >&2
    "$python" -m venv "$venv"
    pip_install --upgrade "pip>=25.1"
    "$@"
    cp "$root/pyproject.toml" "$venv/installed.toml"
}

# For the command of set_up.
pip_install() {
    "$venv/bin/python" -m pip install --quiet --no-compile "$@"
}
