// tests/e2e/e2b/test_e2b_sdks.py runs these, in a namespace with no way out.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox } from '@e2b/code-interpreter'

test('code, contexts and charts', async (t) => {
  const sandbox = await Sandbox.create({ timeoutMs: 3_600_000 })
  t.after(() => sandbox.kill())
  await sandbox.runCode('x = 6')
  assert.equal((await sandbox.runCode('x * 7')).text, '42')

  const plot = 'from matplotlib import pyplot as p; p.plot([1, 2], [3, 4]); p.show()'
  const [figure] = (await sandbox.runCode(plot)).results
  assert.deepEqual(figure.chart.elements[0].points, [[1, 3], [2, 4]])

  const context = await sandbox.createCodeContext({ requestTimeoutMs: 600_000 })
  assert.equal((await sandbox.runCode('x', { context })).error.name, 'NameError')
})
