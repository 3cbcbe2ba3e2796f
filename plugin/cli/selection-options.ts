export const selectionOptions = {
  clusters: { type: 'list', description: "Only these clusters: names, or patterns such as 'eu-*'" },
  excludeClusters: { type: 'list', description: 'Not these clusters: names or patterns' },
  clusterSelector: { type: 'string', description: 'Only clusters with these labels, such as env=prod' },
  contexts: {
    type: 'list',
    description: "Use no hub, and read these kubeconfig contexts: names, or patterns such as 'prod-*'",
  },
} as const;
