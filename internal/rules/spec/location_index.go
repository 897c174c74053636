package spec

// LocationIndex finds which of many locations another one Is, without a look at each. The zero value is empty.
type LocationIndex struct {
	first map[locationKey]int
	count int
}

// locationKey is a place, with one of the things that can make two clusters there certainly one.
type locationKey struct {
	place   Location
	account string
	wayIn   [2]string
	// accountHidden keys only the locations that show no AWS account.
	accountHidden bool
}

func locationKeys(l Location) (byAccount, byWayIn, byWayInAlone locationKey) {
	place := l.canonical()
	byWayIn = locationKey{place: place, wayIn: [2]string{l.EKS.Profile, l.EKS.Role}}
	if l.Provider.Account == "" && l.Provider.Identity != "" {
		byWayIn.wayIn = [2]string{l.Provider.Identity}
	}
	byWayInAlone = byWayIn
	byWayInAlone.accountHidden = true
	return locationKey{place: place, account: l.EKS.account()}, byWayIn, byWayInAlone
}

// Add gives a location the next position, counting from 0.
func (x *LocationIndex) Add(l Location) {
	if x.first == nil {
		x.first = map[locationKey]int{}
	}
	own, byWayIn, byWayInAlone := locationKeys(l)
	if own.account == "" {
		own = byWayInAlone
	}
	for _, key := range []locationKey{own, byWayIn} {
		if _, taken := x.first[key]; !taken {
			x.first[key] = x.count
		}
	}
	x.count++
}

// Find returns the first position of a location that Is this one, or -1.
func (x *LocationIndex) Find(l Location) int {
	byAccount, byWayIn, byWayInAlone := locationKeys(l)
	keys := []locationKey{byAccount, byWayInAlone}
	if byAccount.account == "" {
		keys = []locationKey{byWayIn}
	}
	found := -1
	for _, key := range keys {
		if i, known := x.first[key]; known && (found < 0 || i < found) {
			found = i
		}
	}
	return found
}
