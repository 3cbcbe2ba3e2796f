# The hub applies a Placement with its own rights, so this policy holds every other writer to theirs. No field is
# exempt: an owner, a label or a finalizer can get a Placement deleted, and the status is the hub's memory.
#
# CEL pays for two authorizer calls in an expression and 28 in a request, and a request over that is refused. So the
# rights to prove are listed in `checks`, 24 at most, and asked two at a time. Three more calls choose the list, and
# what remains pays for reading 200 manifests.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fed-placement-rights
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kubectl-fed.dev]
        apiVersions: ['*']
        resources: [placements, placements/status]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: not-the-hubs-status
      expression: >-
        !has(request.subResource) || request.userInfo.username != 'system:serviceaccount:fed-system:fed-hub'
    # A storage migration writes each object back as it is.
    - name: changes-something
      expression: request.operation != 'UPDATE' || object != oldObject
  variables:
    - name: isStatus
      expression: has(request.subResource)
    # The Placement after and before: taking an object or a cluster away needs rights too.
    - name: versions
      expression: '[object, oldObject].filter(o, o != null)'
    # The parts of the metadata and the spec that an update changes.
    - name: changed
      expression: >-
        request.operation != 'UPDATE' ? [] :
        ['labels', 'annotations', 'ownerReferences', 'finalizers'].filter(f, object.metadata[?f] != oldObject.metadata[?f]) +
        ['manifests', 'clusters', 'replicas', 'failoverAfter'].filter(f, object.spec[?f] != oldObject.spec[?f])
    # The hub holds and releases its finalizer. The garbage collector and the namespace controller finish what
    # somebody with rights began. They share the controller manager's login if they have none of their own.
    - name: isHousekeeping
      expression: >-
        request.userInfo.username == 'system:serviceaccount:fed-system:fed-hub'
        ? variables.changed == ['finalizers'] &&
        object.metadata.?finalizers.orValue([]).filter(f, f != 'kubectl-fed.dev/remove-copies') ==
        oldObject.metadata.?finalizers.orValue([]).filter(f, f != 'kubectl-fed.dev/remove-copies')
        : request.userInfo.username in ['system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'] &&
        request.operation != 'CREATE' && !variables.isStatus &&
        variables.changed.all(f, f in ['ownerReferences', 'finalizers'])
    # The hub takes these writes as proof that the manifests were checked. Others pass with bad manifests, so that a
    # Placement that was stored without this policy can still be deleted.
    - name: submitsManifests
      expression: >-
        request.operation == 'CREATE' || request.operation == 'UPDATE' && (object.spec != oldObject.spec ||
        object.metadata.?annotations[?'kubectl-fed.dev/rebalance'] !=
        oldObject.metadata.?annotations[?'kubectl-fed.dev/rebalance'])
    # As RESOURCE/NAME: the objects of each version, and last the kinds that members may still hold. Admission has no
    # discovery, so the plural is the regular English one.
    - name: objects
      expression: >-
        (variables.versions.map(o, o.spec.manifests) + [oldObject == null ? dyn([]) : oldObject.?status.?kinds.orValue([])])
        .map(list, list.map(m,
        (m.kind == 'Endpoints' ? 'endpoints'
        : m.kind.matches('(s|x|ch|sh)$') ? m.kind.lowerAscii() + 'es'
        : m.kind.matches('[^aeiou]y$') ? m.kind.lowerAscii().substring(0, size(m.kind) - 1) + 'ies'
        : m.kind.lowerAscii() + 's') +
        (m.apiVersion.contains('/') ? '.' + m.apiVersion.split('/')[0] : '') + '/' + m.?metadata.?name.orValue('')))
    - name: removed
      expression: >-
        request.operation == 'UPDATE' ? variables.objects[1].filter(o, !(o in variables.objects[0])) : []
    - name: touched
      expression: variables.objects[0] + variables.removed + variables.objects[size(variables.versions)]
    - name: touchedResources
      expression: variables.touched.map(o, o.split('/')[0])
    # Each once: only the first object of a resource is kept. A status can name any kind.
    - name: resources
      expression: >-
        variables.isStatus ? dyn(['*']) :
        dyn(variables.touched.filter(o, variables.touched[variables.touchedResources.indexOf(o.split('/')[0])] == o)
        .map(o, o.split('/')[0]))
    - name: names
      expression: variables.versions.map(o, o.spec.?clusters.?names.orValue([]))
    # The clusters that may hold copies. They lag behind the spec while replicas move, or while it is paused.
    - name: holders
      expression: >-
        oldObject == null ? dyn([])
        : dyn(oldObject.?status.?clusters.orValue([]).map(c, c.name) + oldObject.?status.?oldCopies.orValue([]).map(c, c.name))
    - name: whyEveryCluster
      expression: >-
        variables.isStatus ? 'the status can name any'
        : variables.names.exists(n, size(n) == 0) ? 'the Placement is not limited to names'
        : variables.names.exists(n, size(n) > 24) || size(variables.holders) > 24
        ? 'the Placement has too many names to check one by one' : ''
    - name: named
      expression: >-
        variables.names[0].map(n, n) +
        variables.names[size(variables.names) - 1].filter(n, !(n in variables.names[0]))
    # No name stands for every cluster: only a rule without resourceNames allows it.
    - name: clusters
      expression: >-
        variables.whyEveryCluster != '' ? dyn([''])
        : dyn(variables.named + variables.holders.filter(n, !(n in variables.named)))
    - name: annotations
      expression: variables.versions.map(o, o.metadata.?annotations.orValue({}))
    # kubectl apply changes its own annotation along with them.
    - name: changesOnlyManifests
      expression: >-
        variables.changed == ['manifests'] || variables.changed == ['annotations', 'manifests'] &&
        variables.annotations.all(a, a.all(key, key == 'kubectl.kubernetes.io/last-applied-configuration' ||
        variables.annotations[0][?key] == variables.annotations[1][?key]))
    # Any other update may create copies and delete others. Changed manifests have the clusters chosen and the
    # replicas split afresh, replace a Job or a Pod, and roll back the newer copies that a restore has left.
    - name: editsInPlace
      expression: >-
        variables.changesOnlyManifests && !has(object.spec.failoverAfter) &&
        object.spec.?clusters.orValue({}).all(f, f in ['names', 'exclude', 'min']) &&
        object.spec.?replicas.orValue({}).all(f, object.spec.replicas[f] == 'Duplicated') &&
        object.spec.manifests.all(m, !(m.kind in ['Job', 'Pod']) || m in oldObject.spec.manifests) &&
        !oldObject.?status.?clusters.orValue([]).exists(c, has(c.newerRevision))
    # An owner lets the garbage collector delete the Placement, and a finalizer decides how that ends.
    - name: verbs
      expression: >-
        request.operation == 'DELETE' ? ['delete']
        : request.operation == 'CREATE'
        ? ['create'] + (has(object.metadata.ownerReferences) || has(object.metadata.finalizers) ? ['delete'] : [])
        : !variables.editsInPlace ? ['patch', 'create', 'delete']
        : ['patch'] + (variables.objects[0].exists(o, !(o in variables.objects[1])) ? ['create'] : []) +
        (size(variables.removed) > 0 ? ['delete'] : [])
    - name: fleet
      expression: authorizer.group('members.kubectl-fed.dev')
    # Readers need this for each cluster too. It is cluster-scoped, so no Role in a namespace can give it.
    - name: proxy
      expression: authorizer.group('query.kubectl-fed.dev').resource('clusters').subresource('proxy')
    - name: proxiesToAsk
      expression: "variables.proxy.check('create').allowed() ? dyn([]) : dyn(variables.clusters)"
    # [resources, clusters] to ask about. Each pair if they fit; else a wider right, which implies them, stands in.
    - name: asked
      expression: >-
        size(variables.verbs) * size(variables.resources) * size(variables.clusters) + size(variables.proxiesToAsk) <= 24
        ? [dyn(variables.resources), dyn(variables.clusters)]
        : variables.fleet.resource('*').namespace(request.namespace).check(variables.verbs[0]).allowed()
        ? [dyn(['*']), dyn([''])]
        : variables.fleet.resource(variables.resources[0]).namespace(request.namespace)
        .check(variables.verbs[0]).allowed()
        ? [dyn(variables.resources), dyn([''])]
        : [dyn(['*']), dyn(variables.clusters)]
    - name: pairs
      expression: size(variables.asked[0]) * size(variables.asked[1])
    # [verb, the resource in a cluster]
    - name: checks
      expression: >-
        variables.proxiesToAsk.map(name, [dyn('create'), dyn(variables.proxy.name(name))]) +
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]
        .filter(i, i < size(variables.verbs) * variables.pairs).map(i, [
        dyn(variables.verbs[i / variables.pairs]),
        dyn(variables.fleet.resource(variables.asked[0][i % variables.pairs / size(variables.asked[1])])
        .namespace(request.namespace).name(variables.asked[1][i % size(variables.asked[1])]))])
    - name: passed0
      expression: >-
        [0, 1].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed1
      expression: >-
        [2, 3].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed2
      expression: >-
        [4, 5].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed3
      expression: >-
        [6, 7].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed4
      expression: >-
        [8, 9].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed5
      expression: >-
        [10, 11].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed6
      expression: >-
        [12, 13].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed7
      expression: >-
        [14, 15].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed8
      expression: >-
        [16, 17].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed9
      expression: >-
        [18, 19].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed10
      expression: >-
        [20, 21].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
    - name: passed11
      expression: >-
        [22, 23].all(i, i >= size(variables.checks) || variables.checks[i][1].check(variables.checks[i][0]).allowed())
  validations:
    # That finalizer is the only record of --cascade=orphan, and the garbage collector takes it off at once. A hub
    # that was away would then remove the copies. The collector tries again until the hub has let go.
    - expression: >-
        request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp) ||
        !('orphan' in oldObject.metadata.?finalizers.orValue([])) ||
        'orphan' in object.metadata.?finalizers.orValue([]) ||
        !('kubectl-fed.dev/remove-copies' in object.metadata.?finalizers.orValue([]))
      message: the finalizer orphan keeps the copies, so it stays until kubectl-fed.dev/remove-copies is gone
    - expression: >-
        !variables.submitsManifests ||
        object.spec.manifests.all(m, m.metadata.?namespace.orValue('') in ['', request.namespace])
      message: a manifest names another namespace; a Placement reaches only its own
    - expression: >-
        !variables.submitsManifests || !object.spec.manifests.exists(m, m.kind.endsWith('List') && has(m.items))
      message: a List is not an object; give each of its items as a manifest
    # The built-in ones. The hub refuses the others, which only a member's discovery knows.
    - expression: >-
        !variables.submitsManifests || !variables.objects[0].exists(o, o.split('/')[0] in [
        'namespaces', 'nodes', 'persistentvolumes', 'componentstatuses',
        'clusterroles.rbac.authorization.k8s.io', 'clusterrolebindings.rbac.authorization.k8s.io',
        'storageclasses.storage.k8s.io', 'csidrivers.storage.k8s.io', 'csinodes.storage.k8s.io',
        'volumeattachments.storage.k8s.io', 'volumeattributesclasses.storage.k8s.io',
        'ingressclasses.networking.k8s.io', 'ipaddresses.networking.k8s.io', 'servicecidrs.networking.k8s.io',
        'deviceclasses.resource.k8s.io', 'resourceslices.resource.k8s.io', 'priorityclasses.scheduling.k8s.io',
        'runtimeclasses.node.k8s.io', 'certificatesigningrequests.certificates.k8s.io',
        'clustertrustbundles.certificates.k8s.io', 'memberclusters.kubectl-fed.dev'] ||
        o.matches('^[^./]+[.](admissionregistration|apiextensions|apiregistration|flowcontrol[.]apiserver)[.]k8s[.]io/'))
      message: a manifest is cluster-scoped; a Placement holds only namespaced objects
    - expression: >-
        variables.isHousekeeping ||
        (size(variables.verbs) * variables.pairs + size(variables.proxiesToAsk) <= 24 &&
        variables.passed0 && variables.passed1 && variables.passed2 && variables.passed3 &&
        variables.passed4 && variables.passed5 && variables.passed6 && variables.passed7 &&
        variables.passed8 && variables.passed9 && variables.passed10 && variables.passed11)
      reason: Forbidden
      message: this needs fleet rights for the manifests, in each named cluster or else in all
      messageExpression: >-
        'user "' + request.userInfo.username + '" needs the fleet right to ' + variables.verbs.join(', ') + ' ' +
        variables.resources.join(', ') + ' in namespace "' + request.namespace + '" of ' +
        (variables.whyEveryCluster != '' ? 'every cluster, as ' + variables.whyEveryCluster
        : variables.clusters.join(', ')) + ', and for each cluster "create" on clusters/proxy from a ClusterRole' +
        ((size(variables.verbs) * size(variables.resources) + 1) * size(variables.clusters) <= 24 ? ''
        : ' (only 24 rights can be checked, so with a grant by name this write is limited to ' +
        string(24 / (size(variables.verbs) + 1)) +
        ' clusters and needs the right for all resources: split the Placement, or use a grant for all clusters)') +
        '; an admin can print the RBAC with: kubectl fed grant --edit -n ' + request.namespace +
        ' (an editor can also read the Secrets of that namespace, through a pod)'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fed-placement-rights
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  policyName: fed-placement-rights
  validationActions: [Deny]
