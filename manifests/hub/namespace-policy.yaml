# Deleting a namespace deletes its Placements, and a wildcard Role inside a namespace may delete it. This policy is
# evaluated for each Placement in the namespace, so it never concerns a namespace that has none.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fed-placement-namespaces
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  # With Fail, no namespace of the control plane could be deleted while the Placement CRD is absent.
  failurePolicy: Ignore
  paramKind: { apiVersion: kubectl-fed.dev/v1alpha1, kind: Placement }
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        # Both subresources can change the metadata too.
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [UPDATE, DELETE]
  matchConditions:
    - name: leads-to-deletion
      expression: >-
        !has(oldObject.metadata.deletionTimestamp) && (request.operation == 'DELETE' ||
        object.metadata.?ownerReferences.orValue([]).exists(owner,
        !(owner in oldObject.metadata.?ownerReferences.orValue([]))))
  validations:
    # Deleting a Placement again takes its orphan finalizer off.
    - expression: >-
        has(params.metadata.deletionTimestamp) && !('orphan' in params.metadata.?finalizers.orValue([])) ||
        authorizer.group('query.kubectl-fed.dev').resource('clusters').subresource('proxy').check('create').allowed() &&
        authorizer.group('members.kubectl-fed.dev').resource('*').namespace(request.name).check('delete').allowed()
      reason: Forbidden
      message: this namespace holds Placements; delete them first
      messageExpression: >-
        'deleting namespace "' + request.name + '" removes the copies of its Placement ' + params.metadata.name +
        ', so user "' + request.userInfo.username + '" needs the fleet right to delete all resources in that ' +
        'namespace of every cluster; delete its Placements first, or ask an admin'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fed-placement-namespaces
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  policyName: fed-placement-namespaces
  paramRef: { selector: {}, parameterNotFoundAction: Allow }
  validationActions: [Deny]
