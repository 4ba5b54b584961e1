//! The fixed limits. `docs/reference/limits.md` lists them for users.

use std::time::Duration;

pub const MIB: usize = 1 << 20;

pub const PLUGIN_BYTES: usize = 64 * MIB;
/// The caches on disk.
pub const COMPILED_CACHE_BYTES: usize = 1024 * MIB;
pub const PULLED_CACHE_BYTES: usize = 512 * MIB;
pub const CONFIG_BYTES: usize = MIB;
/// All the files of `--from` together.
pub const INPUT_BYTES: usize = 4096 * MIB;
pub const OBJECT_BYTES: usize = 16 * MIB;
pub const OBJECT_DEPTH: usize = informlet_model::path::MAX_DEPTH;

pub const DEFAULT_MEMORY: usize = 128 * MIB;
pub const DEFAULT_CALL_TIME: Duration = Duration::from_secs(5);
/// What `describe` may answer. One real CustomResourceDefinition can have over 1 MiB.
pub const DESCRIPTION_BYTES: usize = 16 * MIB;
/// What `init` may answer.
pub const ANSWER_BYTES: usize = MIB;
pub const WATCHES_PER_PIPELINE: usize = 1_000;
pub const HANDLES_PER_INSTANCE: usize = 10_000;

/// The effects of one call, for an instance that may use `memory`.
pub fn effect_bytes_per_call(memory: usize) -> usize {
    memory.max(DEFAULT_MEMORY)
}

/// The files that wait for sync or for a flush that works, for an instance that may use `memory`.
pub fn held_bytes(memory: usize) -> usize {
    memory.max(DEFAULT_MEMORY).saturating_mul(2)
}

/// The metric series of a pipeline that has this many objects, and no `limits.series`.
pub fn default_series(objects: usize) -> usize {
    objects.saturating_mul(100).max(1_000)
}

/// What those series may take in the host, for an instance that may use `memory`.
pub fn default_series_bytes(memory: usize) -> usize {
    memory.max(DEFAULT_MEMORY)
}

pub const FILES_PER_PIPELINE: usize = 50_000;
pub const ADDRESS_SET_NAMES_PER_PIPELINE: usize = 250_000;
pub const ADDRESS_SET_BYTES_PER_PIPELINE: usize = 64 * MIB;
pub const REQUESTS_PER_CALL: usize = 1_000;
pub const REQUEST_TIME: Duration = Duration::from_secs(30);
/// Of one request or message.
pub const HEADERS: usize = 100;
pub const MESSAGES_PER_CALL: usize = 10_000;
pub const PUBLISH_TIME: Duration = Duration::from_secs(10);
pub const COMMAND_TIME: Duration = Duration::from_secs(30);
pub const RESPONSE_BYTES: usize = MIB;

/// The longest plugin text in a log line, a status or an error.
pub const MESSAGE_BYTES: usize = 2_048;
pub const LOG_LINES_PER_SECOND: u32 = 100;
pub const LOG_BURST: u32 = 1_000;

/// Past this many dead letters, a delete that is rejected is dropped. Nothing else bounds them.
pub const DEAD_DELETES: usize = 10_000;

/// A state in the cluster, compressed.
pub const CLUSTER_STATE_BYTES: usize = 64 * MIB;

/// A Pipeline object's `spec`, as JSON. The values that it takes from Secrets may be as large again.
pub const OBJECT_SPEC_BYTES: usize = 128 * 1024;
pub const OBJECT_SPEC_DEPTH: usize = 64;
/// Its watches, its filters, and the entries of each grant.
pub const OBJECT_ENTRIES: usize = 64;
/// How often it may have `fromSecret`.
pub const OBJECT_SECRETS: usize = 32;
pub const OBJECT_NAME_CHARS: usize = 63;
/// Its shortest `resync`.
pub const OBJECT_RESYNC: Duration = Duration::from_secs(60);

/// How many fields of one watch get an index. A list by any other looks at every object.
pub const INDEXED_PATHS: usize = 32;
/// What is kept of one key's reads, which is about 1,000 of them. Any more count as reads of their whole watch.
pub const READ_BYTES_PER_KEY: usize = 256 * 1024;

pub const DEFAULT_BACKLOG: usize = 10_000;
pub const BATCH_EVENTS: usize = 256;
/// The most events in a call, whatever `batch` a plugin asks for.
pub const LARGEST_BATCH: usize = 1_000;
/// What a plugin may keep with one key.
pub const MEMO_BYTES: usize = 1024;
/// The outcomes that a pipeline remembers.
pub const HISTORY_ENTRIES: usize = 1_000;
/// A plugin's reason to send nothing for an event is cut to this.
pub const SKIP_REASON_BYTES: usize = 200;
pub const CONCURRENCY: usize = 256;
/// How long a key waits for its watch to show the pipeline's own write.
pub const OWN_WRITE_WAIT: Duration = Duration::from_secs(5);
/// A call takes no more events once their objects have this size.
pub const BATCH_BYTES: usize = 64 * 1024;
/// The same for a plugin that asks for a `batch`.
pub const LARGEST_BATCH_BYTES: usize = 4 * MIB;

/// The longest timer. It keeps every sum of instants far from overflow.
pub const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A tenant's plugin in a registry.
pub const TENANT_PLUGIN_BYTES: usize = 32 * MIB;
/// The cache on disk of those, pulled and compiled.
pub const TENANT_CACHE_BYTES: usize = 512 * MIB;
pub const TENANT_COMPILE_TIME: Duration = Duration::from_secs(180);
pub const TENANT_COMPILE_BYTES: usize = 1024 * MIB;
/// The feeds that a Pipeline may name. Those of a watch that is split by namespace are bounded by its memory.
pub const TENANT_FEEDS: usize = 100;
/// Each memory of an instance reserves over 4 GiB of the host's address space.
pub const TENANT_MEMORIES: usize = 4;
pub const TENANT_SERIES: usize = 10_000;
pub const TENANT_RECORD_BYTES_PER_SECOND: usize = 256 * 1024;
/// One record has stdout to itself while it is written.
pub const TENANT_RECORD_BYTES: usize = 4 * MIB;

/// What a Pipeline's memory is charged for things whose size the host does not measure. An instance has a
/// stack and often a thread, and a key has its places in the cache and in the queue.
pub const CHARGE_PER_INSTANCE: usize = 256 * 1024;
pub const CHARGE_PER_CONNECTION: usize = 128 * 1024;
pub const CHARGE_PER_KEY: usize = 384;
pub const CHARGE_PER_STATE: usize = 256;
