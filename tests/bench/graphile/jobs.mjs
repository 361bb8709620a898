// Prints no-op jobs a second: node jobs.mjs SOCKET_FOLDER DATABASE default|batched JOBS
import { Logger, makeWorkerUtils, run } from 'graphile-worker';

const [sockets, database, mode, count] = process.argv.slice(2);
const jobs = Number(count);
const connectionString = `postgres://prerenderd@localhost/${database}?host=${encodeURIComponent(sockets)}`;
const logger = new Logger(() => () => {});

const utils = await makeWorkerUtils({ connectionString, logger });
await utils.migrate();
await utils.withPgClient(async (client) => {
  await client.query(
    `SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
       SELECT ('noop', '{}', NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec FROM generate_series(1, $1::int)))`,
    [jobs],
  );
  await client.query('VACUUM ANALYZE');
});

const batching = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
const began = performance.now();
let done = 0;
const runner = await run({
  connectionString,
  logger,
  concurrency: 24,
  maxPoolSize: 25,
  preset: { worker: mode === 'batched' ? batching : {} },
  taskList: {
    noop: () => {
      if (++done === jobs) setImmediate(() => runner.stop());
    },
  },
});
await runner.promise;
console.log(jobs / ((performance.now() - began) / 1000));
await utils.release();
