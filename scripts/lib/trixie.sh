# shellcheck shell=bash
# Tools from Debian 13 (trixie), on any Debian. Source it from tools.sh.
# The packages are unpacked under $INFORMLET_TOOLS, and nothing is installed on the machine.

# The address from which this machine's apt gets Debian. Fails on any other system.
debian_mirror() {
    have apt-get || return
    # shellcheck disable=SC2016 # apt fills it in.
    apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$'
}

# unpack_from_trixie PREFIX PATTERN PACKAGE: unpacks those of PACKAGE and its dependencies whose names
# match PATTERN.
unpack_from_trixie() (
    local prefix=$1 pattern=$2 name=$3 work package
    work=$(mktemp -d) || return
    trap 'rm -rf "$work"' EXIT
    cd "$work" && mkdir -p lists/partial archives/partial unpacked && touch status || return
    echo "deb $(debian_mirror) trixie main" >sources.list
    # With an empty status, apt counts nothing as installed.
    local own=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "Dir::State::status=$work/status"
        -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=-
        -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
    apt-get "${own[@]}" update || return
    apt-get "${own[@]}" --simulate --no-install-recommends install "$name" |
        awk '$1 == "Inst" { print $2 }' | grep -E "$pattern" | xargs apt-get "${own[@]}" download || return
    for package in *.deb; do
        dpkg-deb --extract "$package" unpacked || return
    done
    rm -rf "$prefix"
    mkdir -p "$(dirname "$prefix")" && mv unpacked "$prefix"
)

# Puts etcd 3.5 first on PATH.
need_trixie_etcd() {
    local prefix=$INFORMLET_TOOLS/etcd
    if [[ ! -x $prefix/usr/bin/etcd ]]; then
        say "unpacking etcd in $prefix"
        unpack_from_trixie "$prefix" '^etcd-server$' etcd-server >&2 || die "apt-get could not download etcd"
    fi
    export PATH=$prefix/usr/bin:$PATH
}

# Sets CLIENT_GO_PATH to a GOPATH with the source of client-go 0.32 and all that it imports. On
# another system than Debian, set it yourself.
need_client_go() {
    [[ -z ${CLIENT_GO_PATH:-} ]] || return 0
    local prefix=$INFORMLET_TOOLS/client-go
    if [[ ! -d $prefix ]]; then
        debian_mirror >/dev/null || die "client-go is missing: set CLIENT_GO_PATH to a GOPATH that has it"
        say "unpacking client-go in $prefix"
        unpack_from_trixie "$prefix" '^golang-.*-dev$' golang-k8s-client-go-dev >&2 ||
            die "apt-get could not download client-go"
    fi
    export CLIENT_GO_PATH=$prefix/usr/share/gocode
}
