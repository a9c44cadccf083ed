# Python compiles each module when it is first used. Unless it may keep that, every start is slow.
unset PYTHONDONTWRITEBYTECODE

# set_up FOLDER PIP_ARGUMENT...: make a virtual environment, unless it is up to date.
# $install_first names a package that goes in before the others.
set_up() {
    local folder=$1 python
    shift
    cmp -s "$root/pyproject.toml" "$folder/installed.toml" && return
    python=$(command -v python3.11 || command -v python3)
    echo "Installing into $folder. This takes a few minutes, once." >&2
    "$python" -m venv "$folder"
    "$folder/bin/python" -m pip install --quiet --upgrade "pip>=25.1"
    if [ -n "${install_first:-}" ]; then
        "$folder/bin/python" -m pip install --quiet --no-compile "$install_first"
    fi
    "$folder/bin/python" -m pip install --quiet --no-compile "$@"
    cp "$root/pyproject.toml" "$folder/installed.toml"
}
