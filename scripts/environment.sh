# set_up FOLDER PIP_ARGUMENT...: make a virtual environment, unless it is up to date.
set_up() {
    local folder=$1 python
    shift
    cmp -s "$root/pyproject.toml" "$folder/installed.toml" && return
    python=$(command -v python3.11 || command -v python3)
    echo "Installing into $folder. This takes a few minutes, once." >&2
    "$python" -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet --upgrade "pip>=25.1"
    "$folder/bin/python" -m pip install --quiet --no-compile "$@"
    cp "$root/pyproject.toml" "$folder/installed.toml"
}
