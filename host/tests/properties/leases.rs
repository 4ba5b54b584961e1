//! Replicas that share pipelines out, against a server that is slow, loses requests and answers, and
//! whose watches lag or fall silent. Replicas join, leave, freeze and die, and Leases are deleted.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use fastrand::Rng;
use informlet::base::clock::Clock;
use informlet::cluster::lease::{Answer, Health, Lease, LeaseTimes, Replica, Request, Tenure};

const STEP: Duration = Duration::from_millis(250);
const DURATION: Duration = Duration::from_secs(15);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[derive(Default)]
struct Server {
    leases: BTreeMap<String, Lease>,
    /// Each change, and whether it is a deletion.
    history: Vec<(Lease, bool)>,
    requests: usize,
}

impl Server {
    fn serve(&mut self, request: &Request) -> Answer {
        self.requests += 1;
        let stored = self.leases.get(request.name());
        let version = stored.and_then(|it| it.version.as_ref());
        match request {
            Request::Read(_) => stored.cloned().map_or(Answer::Missing, Answer::Stored),
            Request::Write(lease) | Request::Delete(lease) if lease.version.as_ref() != version => {
                stored.map_or(Answer::Missing, |_| Answer::Conflict)
            }
            Request::Write(lease) => Answer::Stored(self.store(lease.clone())),
            Request::Delete(lease) => {
                self.delete(&lease.name);
                Answer::Missing
            }
        }
    }

    fn store(&mut self, mut lease: Lease) -> Lease {
        lease.version = Some(self.history.len().to_string());
        self.leases.insert(lease.name.clone(), lease.clone());
        self.history.push((lease.clone(), false));
        lease
    }

    fn delete(&mut self, name: &str) {
        let deleted = self.leases.remove(name);
        self.history.extend(deleted.map(|lease| (lease, true)));
    }
}

/// A pipeline that has begun on a host.
struct Run {
    /// Its gate, which like the real one is only as new as the host's last step.
    acts_until: Option<Instant>,
    stops_at: Option<Instant>,
}

struct Host {
    replica: Replica,
    /// The pipelines that it stands for. With false, one fails to start here.
    pipelines: BTreeMap<String, bool>,
    runs: BTreeMap<String, Run>,
    /// How much of the server's history its watch has brought.
    watched: usize,
    deaf_until: Instant,
    frozen_until: Instant,
    answers: VecDeque<(Instant, Request, Answer)>,
    is_leaving: bool,
}

struct World {
    clock: Clock,
    random: Rng,
    server: Server,
    /// The number of objects of each pipeline.
    sizes: BTreeMap<String, usize>,
    hosts: Vec<Host>,
    /// Requests that were given up on, and when they reach the server all the same.
    late: Vec<(Instant, Request)>,
    has_faults: bool,
    /// How often each pipeline has begun.
    starts: BTreeMap<String, usize>,
}

impl World {
    fn new(seed: u64, sizes: impl IntoIterator<Item = usize>) -> Self {
        let named = |(index, size)| (format!("p{seed}-{index}"), size);
        let sizes = BTreeMap::from_iter(sizes.into_iter().enumerate().map(named));
        let mut server = Server::default();
        for name in sizes.keys().cloned() {
            server.store(Lease {
                name,
                ..Lease::default()
            });
        }
        Self {
            clock: Clock::fake(),
            random: Rng::with_seed(seed),
            server,
            sizes,
            hosts: Vec::new(),
            late: Vec::new(),
            has_faults: false,
            starts: BTreeMap::new(),
        }
    }

    /// `works` says whether the new host has a pipeline, and whether it would start there.
    fn join_with(&mut self, works: impl Fn(&str) -> Option<bool>) {
        let (times, now) = (LeaseTimes::with_duration(DURATION), self.clock.now());
        let seed = self.random.u64(..);
        let mut replica = Replica::new("host", true, times, self.clock.clone(), seed);
        let pipelines = self.sizes.keys();
        let pipelines = pipelines.filter_map(|name| Some((name.clone(), works(name)?)));
        let pipelines = BTreeMap::from_iter(pipelines);
        pipelines.keys().for_each(|name| replica.stand_for(name));
        replica.listed(self.server.leases.values().cloned().collect());
        self.hosts.push(Host {
            replica,
            pipelines,
            runs: BTreeMap::new(),
            watched: self.server.history.len(),
            deaf_until: now,
            frozen_until: now,
            answers: VecDeque::new(),
            is_leaving: false,
        });
    }

    fn join(&mut self) {
        self.join_with(|_| Some(true));
    }

    fn stop(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        for name in std::mem::take(&mut host.pipelines).keys() {
            host.replica.withdraw(name);
        }
        host.is_leaving = true;
    }

    fn upset(&mut self) {
        let (now, index) = (self.clock.now(), self.random.usize(..self.hosts.len()));
        let until = now + seconds(self.random.u64(1..40));
        match self.random.u32(..100) {
            0 | 1 if self.hosts.len() < 5 => self.join(),
            2 => self.stop(index),
            3 => drop(self.hosts.remove(index)),
            4 | 5 => self.hosts[index].deaf_until = until,
            6 | 7 => self.hosts[index].frozen_until = until,
            8 => {
                let heartbeats = self.server.leases.values().filter(|it| it.offer.is_some());
                let names = Vec::from_iter(heartbeats.map(|it| it.name.clone()));
                if let Some(name) = self.random.choice(names) {
                    self.server.delete(&name);
                }
            }
            _ => {}
        }
    }

    fn send(&mut self, host: &mut Host, request: Request) {
        let now = self.clock.now();
        let lost = || Answer::Failed("timed out".to_owned());
        let (delay, answer) = match self.random.u32(..40) {
            0 if self.has_faults => {
                let arrival = now + seconds(self.random.u64(..60));
                self.late.push((arrival, request.clone()));
                (5, lost())
            }
            1 if self.has_faults => (0, lost()),
            2..=5 if self.has_faults => (self.random.u64(..6), self.server.serve(&request)),
            _ => (0, self.server.serve(&request)),
        };
        host.answers
            .push_back((now + seconds(delay), request, answer));
    }

    /// What the supervisor does with the pipelines.
    fn supervise(&mut self, host: &mut Host) {
        let now = self.clock.now();
        for name in host.pipelines.keys() {
            if host.replica.begin(name) {
                *self.starts.entry(name.clone()).or_default() += 1;
                let (acts_until, stops_at) = (None, None);
                let run = Run {
                    acts_until,
                    stops_at,
                };
                host.runs.insert(name.clone(), run);
            }
        }
        host.runs.retain(|name, run| {
            run.acts_until = host.replica.term_end(name);
            let size = self.sizes[name];
            let health = match host.pipelines.get(name) {
                Some(false) => Health::Failing,
                _ => Health::Running {
                    // The counts waver by 2%.
                    objects: size + self.random.usize(..=size / 50),
                    is_movable: true,
                },
            };
            host.replica.report(name, health);
            if host.is_leaving || host.replica.tenure(name) != Tenure::Held {
                let drain = STEP * self.random.u32(..4);
                run.stops_at.get_or_insert(now + drain);
            }
            let has_stopped = run.stops_at.is_some_and(|at| at <= now);
            if has_stopped {
                host.replica.let_go(name);
            }
            !has_stopped
        });
        if host.is_leaving && host.runs.is_empty() && !host.replica.has_left() {
            host.replica.leave();
        }
    }

    fn step_host(&mut self, host: &mut Host) {
        let now = self.clock.now();
        if now >= host.deaf_until {
            let behind = self.server.history.len() - host.watched;
            let lag = self.random.usize(..=behind) * usize::from(self.has_faults);
            for (lease, is_deleted) in &self.server.history[host.watched..][..behind - lag] {
                host.replica.watched(lease.clone(), *is_deleted);
            }
            host.watched += behind - lag;
        }
        for (at, request, answer) in std::mem::take(&mut host.answers) {
            if at <= now {
                host.replica.answered(&request, answer);
            } else {
                host.answers.push_back((at, request, answer));
            }
        }
        for request in host.replica.requests() {
            self.send(host, request);
        }
        self.supervise(host);
    }

    fn step(&mut self) {
        self.clock.wait_until(self.clock.now() + STEP);
        let now = self.clock.now();
        for (_, request) in self.late.extract_if(.., |(at, _)| *at <= now) {
            self.server.serve(&request);
        }
        let mut hosts = std::mem::take(&mut self.hosts);
        for host in hosts.iter_mut().filter(|host| now >= host.frozen_until) {
            self.step_host(host);
        }
        hosts.retain(|host| !host.replica.has_left());
        self.hosts = hosts;
        for name in self.sizes.keys() {
            assert!(self.actors(name).len() < 2, "two hosts act on {name}");
        }
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.clock.now() + time;
        while self.clock.now() < end {
            self.step();
        }
    }

    /// The indices of the hosts whose gates for this pipeline are open.
    fn actors(&self, name: &str) -> Vec<usize> {
        let is_open = |run: &Run| run.acts_until > Some(self.clock.now());
        let acts = |index: &usize| self.hosts[*index].runs.get(name).is_some_and(is_open);
        (0..self.hosts.len()).filter(acts).collect()
    }

    fn all_run(&self) -> bool {
        self.sizes.keys().all(|name| self.actors(name).len() == 1)
    }

    /// The objects of the fullest host, against an even share.
    fn imbalance(&self) -> f64 {
        let objects = |host: &Host| host.runs.keys().map(|name| self.sizes[name]).sum::<usize>();
        let fullest = self.hosts.iter().map(objects).max().unwrap();
        (fullest * self.hosts.len()) as f64 / self.sizes.values().sum::<usize>() as f64
    }

    /// Nothing moves, and each host sends only its renewals.
    #[track_caller]
    fn assert_at_rest(&mut self, time: Duration) {
        let (starts, requests) = (self.starts.clone(), self.server.requests);
        self.run_for(time);
        assert!(self.all_run());
        assert_eq!(self.starts, starts);
        let renewals = (time.as_secs() as usize / 2 + 1) * self.hosts.len();
        assert!(self.server.requests - requests <= renewals);
    }
}

/// Plays one history for each seed. They are long, so there is one for each `cost` of a model's.
fn for_seeds(cost: u64, play: impl Fn(u64)) {
    for seed in 0..crate::histories().div_ceil(cost) {
        let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| play(seed)));
        assert!(played.is_ok(), "with the seed {seed}");
    }
}

#[test]
fn two_hosts_never_act_at_once_and_after_the_faults_all_comes_to_rest() {
    for_seeds(500, |seed| {
        let mut world = World::new(seed, [0, 40, 100, 300]);
        world.has_faults = true;
        for _ in 0..600 {
            if world.hosts.is_empty() {
                world.join();
            }
            world.upset();
            world.step();
        }
        world.has_faults = false;
        world.join();
        world.run_for(seconds(180));
        world.assert_at_rest(seconds(40));
        let heartbeats = world.server.leases.len() - world.sizes.len();
        assert_eq!(heartbeats, world.hosts.len(), "those of the dead are gone");
    });
}

#[test]
fn thirty_pipelines_of_any_sizes_spread_within_a_minute_of_a_join() {
    for_seeds(3400, |seed| {
        let mut random = Rng::with_seed(seed);
        let size = |rank: usize| match seed % 3 {
            0 => 10_000 / rank,
            1 => random.usize(..2000),
            _ => 100,
        };
        let mut world = World::new(seed, (1..=30).map(size));
        world.join();
        world.run_for(seconds(5));
        world.join();
        // The third comes with the second, or once those two have their shares.
        world.run_for(seconds(seed % 2 * 45));
        world.join();
        world.run_for(seconds(60));
        assert!(world.all_run());
        assert!(world.imbalance() <= 1.5, "{}", world.imbalance());
        world.run_for(seconds(35));
        world.assert_at_rest(seconds(65));
    });
}

#[test]
fn a_rolling_restart_moves_a_pipeline_about_once_and_a_kill_pauses_it_for_one_duration() {
    for_seeds(10_000, |seed| {
        let mut world = World::new(seed, [100; 12]);
        (0..3).for_each(|_| world.join());
        world.run_for(seconds(45));
        world.starts.clear();
        for _ in 0..3 {
            world.join();
            world.run_for(seconds(10));
            world.stop(0);
            world.run_for(seconds(3));
            assert!(world.all_run());
        }
        world.run_for(seconds(45));
        assert_eq!(Vec::from_iter(world.starts.values().copied()), [1; 12]);

        world.hosts.remove(0);
        world.run_for(DURATION + seconds(2));
        assert!(world.all_run());
    });
}

#[test]
fn a_host_that_cannot_know_that_all_leases_were_deleted_is_waited_for() {
    for_seeds(10_000, |seed| {
        let mut world = World::new(seed, [100; 4]);
        (0..2).for_each(|_| world.join());
        world.run_for(seconds(45));
        world.hosts[0].frozen_until = world.clock.now() + seconds(12);
        for name in Vec::from_iter(world.server.leases.keys().cloned()) {
            world.server.delete(&name);
        }
        world.run_for(seconds(90));
        world.assert_at_rest(seconds(10));
    });
}

#[test]
fn a_pipeline_goes_to_a_host_that_can_run_it_and_stays_there() {
    for_seeds(10_000, |seed| {
        let mut world = World::new(seed, [100; 4]);
        world.join_with(|_| Some(false));
        world.join_with(|_| Some(false));
        world.join_with(|_| None);
        world.run_for(seconds(60));
        world.assert_at_rest(seconds(120));
        assert!(world.starts.values().all(|starts| *starts <= 2));

        world.join();
        world.run_for(seconds(10));
        assert_eq!(world.hosts[3].runs.len(), 4);
        world.assert_at_rest(seconds(360));
    });
}
