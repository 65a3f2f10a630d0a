//! What the observer may claim to have read of a wallet.

use settlewatch_core::matching::Need;
use settlewatch_core::testing::{address, at};
use settlewatch_testkit::node::Quirks;

use super::rig::Rig;
use crate::engine::Session;
use crate::engine::commands::observations::{ApplyActivity, Hasten};

fn follow(name: &str) -> Hasten {
    Hasten(vec![Need::Wallet { address: address(name), since: at(0) }])
}

#[tokio::test(start_paused = true)]
async fn a_wallet_that_joins_during_a_reading_is_not_said_to_be_read() {
    for shares_the_commit in [false, true] {
        let mut rig = Rig::inferring(0, "", vec![Quirks::default()]).await;
        rig.run(4, 1).await;
        rig.engine.apply(follow("ann")).await.unwrap();
        rig.run(2, 10).await;
        let (reading, after, through) = {
            let Session { state, db } = &mut rig.engine.read().await.unwrap();
            let (after, through) = (state.observer.through.unwrap(), state.position.unwrap().proven.moment());
            let read = state.observer.followed(db).await.unwrap();
            (ApplyActivity { read, after, through, transfers: Vec::new() }, after.block, through.block)
        };
        assert!(after < through);

        if shares_the_commit {
            rig.engine.apply((follow("bob"), reading)).await.unwrap();
        } else {
            rig.engine.apply(follow("bob")).await.unwrap();
            rig.engine.apply(reading).await.unwrap();
        }
        assert_eq!(rig.observation("ann").await.unwrap().coverage.after_block, after);
        assert_eq!(rig.observation("bob").await.unwrap().coverage.after_block, through);
    }
}
