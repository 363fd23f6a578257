build_sources = files(
  'builds.c', 'bundle.c', 'copy.c', 'dockerfile.c', 'fetch.c', 'finish.c', 'import.c', 'job.c',
  'job_log.c', 'plan.c', 'recipe.c', 'refusals.c', 'registry.c', 'run.c', 'selection.c', 'stages.c',
  'words.c',
)
