#!/usr/bin/env bash
# Usage: with-cluster.sh PYTHON COMMAND...
# Runs COMMAND beside a one-node Kubernetes cluster with two pretend GPUs, in namespaces that have only loopback. All of
# it ends with COMMAND. It needs root, containerd, a C compiler, curl and openssl, and gets the rest from conda-forge.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
python=$1

if [ $$ != 1 ]; then
    ((EUID == 0)) || exec sudo --preserve-env=CI bash "$0" "$@"
    STATE=$(mktemp -d)
    # The cgroups of this cluster's containers, by their ids, and then their parent if nothing else uses it.
    trap 'for id in $(grep -soE "[0-9a-f]{64}" "$STATE/containerd.log" | sort -u); do
              rmdir /sys/fs/cgroup/{,*/}k8s.io/"$id" 2>/dev/null || true
          done
          rmdir /sys/fs/cgroup/{,*/}k8s.io 2>/dev/null || true
          rm -rf "$STATE"' EXIT
    programs=$("$python" "$here/supplies.py" "$STATE")
    STATE=$STATE PATH=$programs:$PATH unshare --pid --fork --kill-child --mount --mount-proc --net bash "$0" "$@"
    exit
fi

shift
export KUBECONFIG=$STATE/kubeconfig KUBECACHEDIR=$STATE/cache DEADHEAT_TEST_KUBECONFIG=$STATE/kubeconfig
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
pushd "$STATE" >/dev/null
ip link set lo up
for folder in /run /var/lib /var/log; do mount -t tmpfs none $folder; done

# The kubelet would set these for the whole machine. It is shown private files that already hold its values.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=/run/$(basename "${setting%=*}")
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

await() {
    for _ in $(seq 360); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.5
    done
    tail -n 20 ./*.log >&2
    echo "The cluster did not come up: $*" >&2
    exit 1
}

# Pods share the node's network, so no plug-in is ever run. The node only needs to see one configured.
mkdir cni
echo '{"cniVersion": "0.3.1", "name": "lo", "type": "loopback"}' >cni/lo.conf
cat >containerd.toml <<END
version = 2
root = "$STATE/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = { conf_dir = "$STATE/cni" }
END
containerd -c containerd.toml >containerd.log 2>&1 &
etcd --data-dir /run/etcd --unsafe-no-fsync >etcd.log 2>&1 &

openssl genrsa -out accounts.key 2048 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >tokens.csv
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
    --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer local --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key --kubelet-preferred-address-types Hostname >api.log 2>&1 &
cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $STATE/certs/apiserver.crt}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: admin, namespace: races}}]
current-context: test
END
await kubectl get --raw /readyz
for image in *.tar; do ctr -n k8s.io images import "$image" >/dev/null; done

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
protectKernelDefaults: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
volumePluginDir: $STATE/volumes
END
kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$STATE/kubelet" --cert-dir kubelet-certs \
    --hostname-override 127.0.0.1 >kubelet.log 2>&1 &
kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false \
    --root-ca-file certs/apiserver.crt >manager.log 2>&1 &
kube-scheduler --kubeconfig kubeconfig --secure-port 0 --leader-elect=false >scheduler.log 2>&1 &
kubectl create namespace races >/dev/null
await kubectl wait --for=condition=Ready node/127.0.0.1 --timeout=1s
await kubectl get serviceaccount default
kubectl patch node 127.0.0.1 --subresource status --type merge \
    -p '{"status": {"capacity": {"nvidia.com/gpu": "2"}}}' >/dev/null

popd >/dev/null
"$@" || exit # Not bash's own exec of a last command: it must stay as process 1, to reap the cluster's orphans.
