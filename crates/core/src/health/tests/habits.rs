//! How the owners of each kind of wallet behave. docs/wallet-health.md states every figure here.

use fastrand::Rng;

pub const MINUTE: u64 = 60;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;
pub const CENT: u64 = 10_000;
pub const USDC: u64 = 100 * CENT;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    OneTask,
    Rotating,
    LongLived,
    Human,
    Treasury,
    Exchange,
}

pub const MIX: [(u32, Kind); 6] = [
    (25, Kind::OneTask),
    (15, Kind::Rotating),
    (25, Kind::LongLived),
    (25, Kind::Human),
    (5, Kind::Treasury),
    (5, Kind::Exchange),
];

/// What is put in when the balance will not cover a session.
#[derive(Clone, Copy)]
pub enum Funding {
    Exact,
    /// The session's cost and 5% to 200% more, since it was not known in advance.
    Budget,
    /// The cost of 3 to 50 such sessions.
    Float,
}

/// What becomes of the balance when the wallet is given up.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Dropped,
    SweptHome,
    HandedOn,
}

/// A session is a run of payments: an agent's task, or a person's purchase. Times are seconds.
pub struct Habits {
    pub lifetime: u64,
    pub mean_gap: u64,
    /// The chance that a gap is lengthened by a pause of 3 to 45 days.
    pub pause_chance: f64,
    pub most_payments: u64,
    pub longest_session: u64,
    pub price: u64,
    pub funding: Funding,
    /// The chance that what is left goes home, to a treasury or cold storage, after a session.
    pub sweep_chance: f64,
    pub ending: Ending,
    /// Otherwise it pays by Permit2 or a plain transfer.
    pub pays_by_authorization: bool,
    pub sweeps_by_authorization: bool,
    /// The mean time between changes of its owners or its delegate.
    pub control_gap: u64,
}

pub trait Draws {
    fn chance(&mut self, chance: f64) -> bool;
    /// Log-uniform, with both ends included.
    fn between(&mut self, low: u64, high: u64) -> u64;
    fn exponential(&mut self, mean: u64) -> u64;
    /// The weights add up to 100.
    fn pick<T: Copy>(&mut self, choices: &[(u32, T)]) -> T;
}

impl Draws for Rng {
    fn chance(&mut self, chance: f64) -> bool {
        self.f64() < chance
    }

    fn between(&mut self, low: u64, high: u64) -> u64 {
        (low as f64 * ((high + 1) as f64 / low as f64).powf(self.f64())) as u64
    }

    fn exponential(&mut self, mean: u64) -> u64 {
        (-(1.0 - self.f64()).ln() * mean as f64) as u64
    }

    fn pick<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let (roll, mut total) = (self.u32(..100), 0);
        let is_rolled = |(weight, _): &&(u32, T)| {
            total += weight;
            roll < total
        };
        choices.iter().find(is_rolled).unwrap().1
    }
}

/// Automatic, by a support desk, or after a dispute.
pub fn refund_delay(random: &mut Rng) -> u64 {
    let (low, high) = random.pick(&[(25, (2 * MINUTE, HOUR)), (35, (HOUR, 3 * DAY)), (40, (3 * DAY, 45 * DAY))]);
    random.between(low, high)
}

impl Habits {
    pub fn draw(kind: Kind, random: &mut Rng) -> Self {
        use Ending::*;
        use Funding::*;
        let agent = Self {
            lifetime: random.exponential(270 * DAY),
            mean_gap: random.between(3 * HOUR, 4 * DAY),
            pause_chance: 0.02,
            most_payments: random.between(1, 20),
            longest_session: 2 * HOUR,
            price: random.between(CENT / 2, 20 * USDC),
            funding: random.pick(&[(15, Exact), (15, Budget), (70, Float)]),
            sweep_chance: random.pick(&[(95, 0.0), (5, 0.5)]),
            ending: random.pick(&[(50, Dropped), (35, SweptHome), (15, HandedOn)]),
            pays_by_authorization: random.chance(0.8),
            sweeps_by_authorization: random.chance(0.4),
            control_gap: 1_500 * DAY,
        };
        match kind {
            Kind::LongLived => agent,
            Kind::OneTask => Self {
                lifetime: 0,
                most_payments: random.between(1, 200),
                longest_session: 2 * DAY,
                funding: random.pick(&[(40, Exact), (60, Budget)]),
                sweep_chance: 0.0,
                ending: random.pick(&[(40, Dropped), (60, SweptHome)]),
                ..agent
            },
            Kind::Rotating => Self {
                lifetime: random.between(DAY, 30 * DAY),
                mean_gap: random.between(3 * HOUR, DAY),
                ending: random.pick(&[(15, Dropped), (35, SweptHome), (50, HandedOn)]),
                ..agent
            },
            Kind::Human => Self {
                lifetime: random.exponential(730 * DAY),
                mean_gap: random.between(4 * DAY, 90 * DAY),
                pause_chance: 0.0,
                most_payments: 2,
                longest_session: HOUR,
                price: random.between(2 * USDC, 300 * USDC),
                funding: random.pick(&[(20, Exact), (20, Budget), (60, Float)]),
                sweep_chance: random.pick(&[(90, 0.0), (10, 0.5)]),
                pays_by_authorization: random.chance(0.4),
                sweeps_by_authorization: random.chance(0.1),
                control_gap: 730 * DAY,
                ..agent
            },
            Kind::Treasury | Kind::Exchange => Self {
                lifetime: random.exponential(1_500 * DAY),
                mean_gap: random.between(2 * DAY, 30 * DAY),
                pause_chance: 0.0,
                price: random.between(100 * USDC, 20_000 * USDC),
                funding: Float,
                sweep_chance: 0.0,
                ending: random.pick(&[(30, SweptHome), (70, HandedOn)]),
                pays_by_authorization: false,
                sweeps_by_authorization: false,
                control_gap: 365 * DAY,
                ..agent
            },
        }
    }

    /// When each session starts, from the first until the wallet is given up.
    pub fn sessions(&self, born: u64, random: &mut Rng) -> Vec<u64> {
        let next = |start: &u64| {
            let pause = if random.chance(self.pause_chance) { random.between(3 * DAY, 45 * DAY) } else { 0 };
            Some(start + 1 + random.exponential(self.mean_gap) + pause)
        };
        std::iter::successors(Some(born), next).take_while(|&start| start <= born + self.lifetime).collect()
    }
}
