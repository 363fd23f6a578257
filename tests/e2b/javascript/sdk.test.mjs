// tests/e2e/e2b/test_e2b_sdks.py runs these, in a namespace with no way out.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { mkdtempSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { after, before, test } from 'node:test'
import { CommandExitError, NotFoundError, Sandbox, Template, TimeoutError } from 'e2b'

let sandbox
before(async () => {
  sandbox = await Sandbox.create({ timeoutMs: 3_600_000, envs: { GIVEN: 'yes' } })
})
after(() => sandbox.kill())

const sh = async (box, command) => (await box.commands.run(command)).stdout.trim()

test('commands', async () => {
  assert.equal(await sh(sandbox, 'echo $(whoami) $GIVEN é'), 'user yes é')
  await assert.rejects(sh(sandbox, 'exit 3'), CommandExitError)
  await assert.rejects(sandbox.commands.run('sleep 99', { timeoutMs: 2000 }), TimeoutError)

  const running = await sandbox.commands.run('cat', { background: true, stdin: true })
  await sandbox.commands.sendStdin(running.pid, 'typed')
  await sandbox.commands.closeStdin(running.pid)
  assert.equal((await running.wait()).stdout, 'typed')
  assert.equal(await sandbox.commands.kill(running.pid), false)
})

test('a command whose sandbox is killed', async () => {
  const doomed = await Sandbox.create()
  const running = await doomed.commands.run('sleep 1000', { background: true, timeoutMs: 0 })
  const ended = running.wait().catch((error) => error)
  await doomed.kill()
  const error = await ended
  assert.ok(error instanceof TimeoutError, error)
  assert.match(error.message, /sandbox was killed or reached its end of life/)
})

test('a terminal takes keystrokes that do not wait for each other', async () => {
  let shown = ''
  const onData = (data) => (shown += Buffer.from(data))
  const terminal = await sandbox.pty.create({ cols: 90, rows: 20, onData })
  const type = (text) => sandbox.pty.sendInput(terminal.pid, Buffer.from(text))
  await type('echo $(stty size) ')
  await Promise.all([...'xxxxxxxx'].map(type))
  await type('; exit\n')
  await terminal.wait()
  assert.match(shown, /20 90 xxxxxxxx\r/)
})

test('files, a watch and signed URLs', async () => {
  await sandbox.files.makeDir('watched')
  const { promise: event, resolve } = Promise.withResolvers()
  const watch = await sandbox.files.watchDir('watched', resolve)
  await sandbox.files.write([{ path: 'watched/a', data: 'one' }, { path: 'b/c', data: 'two' }])
  assert.equal((await event).name, 'a')
  await watch.stop()

  await sandbox.files.write('streamed', new Blob(['x'.repeat(300_000)]).stream(), { gzip: true })
  assert.equal((await sandbox.files.getInfo('streamed')).size, 300_000)
  assert.equal(await (await fetch(await sandbox.downloadUrl('b/c'))).text(), 'two')
  await assert.rejects(sandbox.files.read('absent'), NotFoundError)
})

test('pause, connect, fork, list and kill', async () => {
  const metadata = { 'a b': randomUUID() }
  const parent = await Sandbox.create({ metadata })
  await parent.files.write('mark', 'kept')
  await parent.pause()
  const paused = await Sandbox.list({ query: { metadata, state: ['paused'] } }).nextItems()
  assert.deepEqual(paused.map((each) => each.sandboxId), [parent.sandboxId])

  const again = await Sandbox.connect(parent.sandboxId)
  const [child] = await again.fork({ timeoutMs: 300_000 })
  assert.equal(await parent.kill(), true)
  assert.equal(await again.isRunning(), false)
  assert.equal(await child.files.read('mark'), 'kept')
  await child.kill()
})

test('a template', async () => {
  const fileContextPath = mkdtempSync(`${tmpdir()}/context`)
  writeFileSync(`${fileContextPath}/copied`, 'from the context')
  const template = Template({ fileContextPath }).fromBaseImage().copy('copied', '/tmp/')
  const name = randomUUID()
  await Template.build(template, name, { cpuCount: 1, memoryMB: 512 })
  const built = await Sandbox.create(name)
  assert.equal(await built.files.read('/tmp/copied'), 'from the context')
  await built.kill()
})
