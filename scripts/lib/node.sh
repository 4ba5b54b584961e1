# shellcheck shell=bash
# A cluster of one node with a real kubelet, which leaves the machine as it was. Source it after tools.sh.
#
#   need_node                 installs its programs; this needs no root
#   check_node_can_run        fails, and says why, on a machine that cannot run it
#   on_node BINARY COMMAND... runs COMMAND on a new node that has the image localhost/informlet:test, with
#                             BINARY in it. node/start says what else COMMAND is given
#
# The node has namespaces of its own. Its network has no link to the machine's, its mounts are private,
# and all its processes end with the first. Its cgroups lie below the caller's, whose limits still hold.

NODE_PROGRAMS=$INFORMLET_TOOLS/node
NODE_MOST_SECONDS=900

need_node() {
    need_control_plane
    need_conda_tool kubelet "kubernetes-server=$KUBERNETES_VERSION"
    need_conda_tool kube-scheduler "kubernetes-server=$KUBERNETES_VERSION"
    need_conda_tool helm kubernetes-helm
    need_conda_tool openssl
    local packages=(containerd runc containernetworking-plugins catatonit buildah iproute2)
    if [[ ! -f $NODE_PROGRAMS/packages || $(<"$NODE_PROGRAMS/packages") != "${packages[*]}" ]]; then
        have apt-get || die "the node's programs come from Debian's packages, and there is no apt-get"
        say "unpacking ${packages[*]} in $NODE_PROGRAMS"
        unpack_debian_packages "$NODE_PROGRAMS" "${packages[@]}" >&2 || die "apt-get could not download them"
        echo "${packages[*]}" >"$NODE_PROGRAMS/packages"
    fi
}

check_node_can_run() {
    ((EUID == 0)) || die "the test on a real node did NOT run: a kubelet needs root"
    grep -qs '^[0-9]*:memory:' /proc/self/cgroup ||
        die "the test on a real node did NOT run: it needs Linux with cgroup v1, and this machine has no such hierarchy"
}

# Prints the folder of each cgroup that this process is in.
own_cgroups() {
    local controllers path folder
    while IFS=: read -r _ controllers path; do
        controllers=${controllers#name=}
        folder=/sys/fs/cgroup/${controllers:-unified}${path%/}
        if [[ -d $folder ]]; then echo "$folder"; fi
    done </proc/self/cgroup
}

# make_cgroup FOLDER. A new cpuset has no CPU and no memory until it is given some.
make_cgroup() {
    local setting
    mkdir "$1"
    for setting in cpuset.cpus cpuset.mems; do
        if [[ -f $1/$setting ]]; then cat "$1/../$setting" >"$1/$setting"; fi
    done
}

# remove_cgroup FOLDER. The kernel refuses until the last process in it has ended.
remove_cgroup() {
    local deadline=$((SECONDS + 20))
    while [[ -d $1 ]] && ! find "$1" -type d -delete 2>/dev/null; do
        if ((SECONDS > deadline)); then
            say "could not remove the cgroup $1"
            return
        fi
        sleep 0.2
    done
}

on_node() (
    binary=$(realpath "$1")
    shift
    work=$(mktemp -d -t informlet-node.XXXXXX)
    cgroups=() node='' status=1

    # shellcheck disable=SC2317,SC2329 # The trap calls it.
    clean_up() {
        if [[ -n $node ]]; then kill -KILL "$node"; fi
        for cgroup in "${cgroups[@]}"; do remove_cgroup "$cgroup"; done
        find "$work" -mindepth 1 -maxdepth 1 ! -name log -exec rm -rf {} +
        if ((status == 0)); then rm -rf "$work"; else say "the node's logs are in $work/log"; fi
    }
    trap clean_up EXIT
    trap 'exit 1' INT TERM HUP

    for parent in $(own_cgroups); do
        cgroups+=("$parent/${work##*/}")
        make_cgroup "${cgroups[-1]}"
    done
    (
        for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
        cd "$work" || exit
        # If this shell is killed, so is unshare, and then the node's first process, which is catatonit.
        exec env -i HOME="$work" INFORMLET_BIN="$binary" NODE_PROGRAMS="$NODE_PROGRAMS" \
            INFORMLET_TEST_PATIENCE="${INFORMLET_TEST_PATIENCE:-90}" LD_LIBRARY_PATH="$(libraries_in "$NODE_PROGRAMS")" \
            PATH="$NODE_PROGRAMS/usr/bin:$NODE_PROGRAMS/usr/sbin:$NODE_PROGRAMS/bin:$PATH" \
            setpriv --pdeathsig KILL \
            unshare --net --mount --propagation private --uts --ipc --cgroup --pid --fork --kill-child --mount-proc \
            catatonit -- timeout --verbose --signal KILL "$NODE_MOST_SECONDS" \
            "$INFORMLET_ROOT/scripts/lib/node/start" "$@"
    ) &
    node=$!
    wait "$node" && status=0
    node=''
    exit "$status"
)
