# The hub applies a Placement with its own rights, so this policy holds the author to theirs.
#
# CEL pays for two authorizer calls in an expression and 28 in a request, and a request over that is refused. So the
# rights to prove are listed in `checks`, 24 at most, and asked two at a time. Two more calls choose the list.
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
        resources: [placements]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    # Labels and finalizers change nothing in a member, except for the end of `orphan`: see the first validation.
    - name: reaches-members
      expression: >-
        request.operation != 'UPDATE' || object.spec != oldObject.spec ||
        object.metadata.?annotations[?'kubectl-fed.dev/rebalance'].orValue('') !=
        oldObject.metadata.?annotations[?'kubectl-fed.dev/rebalance'].orValue('') ||
        (has(oldObject.metadata.deletionTimestamp) && 'orphan' in oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?finalizers.orValue([]).filter(f, f in ['orphan', 'kubectl-fed.dev/remove-copies']) ==
        ['kubectl-fed.dev/remove-copies'])
  variables:
    - name: fleet
      expression: authorizer.group('members.kubectl-fed.dev')
    # The spec after and before: taking an object or a cluster away needs rights too.
    - name: specs
      expression: '[object, oldObject].filter(o, o != null).map(o, o.spec)'
    # Each spec's objects, as RESOURCE/NAME. Admission has no discovery, so the plural is the regular English one.
    - name: objects
      expression: >-
        variables.specs.map(s, s.manifests.map(m,
        (m.kind == 'Endpoints' ? 'endpoints'
        : m.kind.matches('(s|x|ch|sh)$') ? m.kind.lowerAscii() + 'es'
        : m.kind.matches('[^aeiou]y$') ? m.kind.lowerAscii().substring(0, size(m.kind) - 1) + 'ies'
        : m.kind.lowerAscii() + 's') +
        (m.apiVersion.contains('/') ? '.' + m.apiVersion.split('/')[0] : '') + '/' + m.metadata.name))
    - name: removed
      expression: >-
        request.operation == 'UPDATE' ? variables.objects[1].filter(o, !(o in variables.objects[0])) : []
    - name: touched
      expression: variables.objects[0] + variables.removed
    - name: touchedResources
      expression: variables.touched.map(o, o.split('/')[0])
    # Each once: only the first object of a resource is kept.
    - name: resources
      expression: >-
        variables.touched.filter(o, variables.touched[variables.touchedResources.indexOf(o.split('/')[0])] == o)
        .map(o, o.split('/')[0])
    - name: names
      expression: variables.specs.map(s, s.?clusters.?names.orValue([]))
    # No name stands for every cluster: only a rule without resourceNames allows it.
    - name: clusters
      expression: >-
        variables.names.exists(n, size(n) == 0) ? dyn([''])
        : request.operation != 'UPDATE' ? dyn(variables.names[0])
        : dyn(variables.names[0].map(n, n) + variables.names[1].filter(n, !(n in variables.names[0])))
    # A new choice of clusters or a new split may create copies, and delete others.
    - name: moves
      expression: >-
        request.operation == 'UPDATE' && (object.spec == oldObject.spec ||
        object.spec.?clusters != oldObject.spec.?clusters || object.spec.?replicas != oldObject.spec.?replicas ||
        object.spec.?failoverAfter != oldObject.spec.?failoverAfter)
    - name: verbs
      expression: >-
        request.operation == 'CREATE' ? ['create'] : request.operation == 'DELETE' ? ['delete'] : ['patch'] +
        (variables.moves || variables.objects[0].exists(o, !(o in variables.objects[1])) ? ['create'] : []) +
        (variables.moves || size(variables.removed) > 0 ? ['delete'] : [])
    # [resources, clusters] to ask about. Each pair if they fit; else a wider right, which implies them, stands in.
    - name: asked
      expression: >-
        size(variables.verbs) * size(variables.resources) * size(variables.clusters) <= 24
        ? [dyn(variables.resources), dyn(variables.clusters)]
        : variables.fleet.resource('*').namespace(request.namespace).check(variables.verbs[0]).allowed()
        ? [dyn(['*']), dyn([''])]
        : variables.fleet.resource(variables.resources[0]).namespace(request.namespace)
        .check(variables.verbs[0]).allowed()
        ? [dyn(variables.resources), dyn([''])]
        : [dyn(['*']), dyn(variables.clusters)]
    - name: pairs
      expression: size(variables.asked[0]) * size(variables.asked[1])
    # [verb, resource, cluster]
    - name: checks
      expression: >-
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
        20, 21, 22, 23]
        .filter(i, i < size(variables.verbs) * variables.pairs).map(i, [
        string(variables.verbs[i / variables.pairs]),
        string(variables.asked[0][i % variables.pairs / size(variables.asked[1])]),
        string(variables.asked[1][i % size(variables.asked[1])])])
    - name: passed0
      expression: >-
        [0, 1].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed1
      expression: >-
        [2, 3].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed2
      expression: >-
        [4, 5].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed3
      expression: >-
        [6, 7].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed4
      expression: >-
        [8, 9].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed5
      expression: >-
        [10, 11].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed6
      expression: >-
        [12, 13].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed7
      expression: >-
        [14, 15].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed8
      expression: >-
        [16, 17].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed9
      expression: >-
        [18, 19].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed10
      expression: >-
        [20, 21].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
    - name: passed11
      expression: >-
        [22, 23].all(i, i >= size(variables.checks) || variables.fleet.resource(variables.checks[i][1])
        .namespace(request.namespace).name(variables.checks[i][2]).check(variables.checks[i][0]).allowed())
  validations:
    # That finalizer is the only record of --cascade=orphan, and the garbage collector takes it off at once. A hub
    # that was away would then remove the copies. The collector tries again until the hub has let go.
    - expression: >-
        request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp) ||
        !('orphan' in oldObject.metadata.?finalizers.orValue([])) ||
        'orphan' in object.metadata.?finalizers.orValue([])
      message: the finalizer orphan keeps the copies, so it stays until kubectl-fed.dev/remove-copies is gone
    - expression: >-
        object == null ||
        object.spec.manifests.all(m, m.metadata.?namespace.orValue('') in ['', request.namespace])
      message: a manifest names another namespace; a Placement reaches only its own
    - expression: "object == null || !object.spec.manifests.exists(m, m.kind.endsWith('List') && has(m.items))"
      message: a List is not an object; give each of its items as a manifest
    # The built-in ones. The hub refuses the others, which only a member's discovery knows.
    - expression: >-
        object == null || !variables.objects[0].exists(o, o.split('/')[0] in [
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
    # The namespace's controller has no fleet rights, and must be able to empty it.
    - expression: >-
        (request.operation == 'DELETE' && has(namespaceObject.metadata.deletionTimestamp)) ||
        (size(variables.verbs) * variables.pairs <= 24 &&
        variables.passed0 && variables.passed1 && variables.passed2 && variables.passed3 &&
        variables.passed4 && variables.passed5 && variables.passed6 && variables.passed7 &&
        variables.passed8 && variables.passed9 && variables.passed10 && variables.passed11)
      reason: Forbidden
      message: this needs fleet rights for the manifests, in each named cluster or else in all
      messageExpression: >-
        'user "' + request.userInfo.username + '" needs the fleet right to ' + variables.verbs.join(', ') + ' ' +
        variables.resources.join(', ') + ' in namespace "' + request.namespace + '" of ' +
        (variables.clusters[0] == '' ? 'every cluster, as the Placement is not limited to names'
        : variables.clusters.join(', ')) +
        (size(variables.verbs) * size(variables.resources) * size(variables.clusters) <= 24 ? ''
        : ' (over 24 rights cannot be checked one by one: split the Placement, or hold the right for all resources and clusters)') +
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
